apiVersion: v1
kind: Service
metadata:
  name: sumeq
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
