# A base: docs/guides/deploy.md shows what to add. Redis and the way in from outside are yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sumeq
resources: [namespace.yaml, deployment.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs: {app.kubernetes.io/name: sumeq}
    includeSelectors: true
images:
  - name: sumeq
    newName: registry.example.com/sumeq # where you have pushed the Dockerfile's image
    newTag: VERSION
