services:
  redis:
    image: redis:7-alpine
    # With appendfsync always, a request is on disk before it is acknowledged.
    command: >-
      redis-server --appendonly yes --appendfsync always
      --maxmemory ${REDIS_MAXMEMORY:-2gb} --maxmemory-policy noeviction
    volumes: [redis-data:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 60
    restart: unless-stopped

  worker:
    build: .
    env_file: ${WORKER_ENV_FILE:-.env}
    environment:
      REDIS_URL: redis://redis:6379
      SUMEQ_LISTEN: 0.0.0.0:8080
      SUMEQ_API_TOKEN: ${SUMEQ_API_TOKEN:?set it in .env}
      SUMEQ_ADMIN_TOKEN: ${SUMEQ_ADMIN_TOKEN:?set it in .env}
      SUMEQ_DRAIN: 25s
    stop_grace_period: 30s
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 5s
    read_only: true
    volumes: [media:/srv/media] # for SUMEQ_SAVE_URL=file:///srv/media
    tmpfs: [/tmp] # for enqueue, with a file of over 32 MiB
    restart: unless-stopped

  # Replicas cannot share a published port, so one proxy stands before them.
  proxy:
    image: nginx:1.30-alpine
    volumes: [./deploy/nginx.conf:/etc/nginx/nginx.conf:ro]
    ports: ["127.0.0.1:${SUMEQ_PORT:-8080}:8080"]
    networks: {default: {aliases: [sumeq.localhost]}}
    depends_on:
      worker: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]
      interval: 5s
    restart: unless-stopped

  # Everything with no real key: docker compose --env-file deploy/sim.env up --build
  sumesim:
    profiles: [sim]
    build: .
    command: sumesim --listen 0.0.0.0:8090
    ports: ["127.0.0.1:8090:8090"]
    # A browser takes a name under .localhost to be its own machine, so the console can show the pictures too.
    networks: {default: {aliases: [sumesim.localhost]}}
    read_only: true

volumes:
  redis-data:
  media:
