# Needs three secrets, in the environment or in .env; see docs/operations.md.
name: stepsmith

x-service: &service
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Every setting in .env is passed on, except those that `environment` replaces.
  env_file:
    - {path: .env, required: false}
  volumes:
    - files:/data/files
    - datasets:/data/datasets
    - backbones:/data/backbones
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-settings: &settings
  STEPSMITH_DATABASE_URL: ${STEPSMITH_DATABASE_URL:-postgresql://stepsmith:${POSTGRES_PASSWORD}@postgres:5432/stepsmith}
  STEPSMITH_BROKER_URL: ${STEPSMITH_BROKER_URL:-redis://:${REDIS_PASSWORD}@redis:6379/0}
  STEPSMITH_STORAGE_URL: ${STEPSMITH_STORAGE_URL:-/data/files}
  # A folder of the host would mean nothing in a container.
  STEPSMITH_DATA_DIR: /data/datasets
  STEPSMITH_BACKBONE_DIR: /data/backbones
  HF_HOME: /data/backbones/huggingface
  STEPSMITH_HOME: ""
  # Only the API needs the token, and the passwords are needed only within the URLs.
  STEPSMITH_TOKEN: ""
  POSTGRES_PASSWORD: ""
  REDIS_PASSWORD: ""

x-worker-health: &worker-health
  test: [CMD, stepsmith, health, --worker]
  interval: 60s
  timeout: 20s
  start_period: 30s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: stepsmith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      POSTGRES_DB: stepsmith
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image first sets itself up, a passing server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, stepsmith]
      interval: 3s
      retries: 20

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing is saved: a message only asks a worker to look in the database.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", -e, ping]
      interval: 3s
      retries: 20

  migrate:
    <<: *service
    build: {context: ., target: api}
    command: [stepsmith, migrate]
    restart: "no"
    environment: *settings
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *service
    build: {context: ., target: api}
    command: [stepsmith, api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      STEPSMITH_TOKEN: ${STEPSMITH_TOKEN:?set STEPSMITH_TOKEN}
      STEPSMITH_URL: http://127.0.0.1:8000
    ports:
      - "${STEPSMITH_PORT:-8000}:8000"
    healthcheck:
      test: [CMD, stepsmith, health]
      interval: 15s
      timeout: 20s
      start_period: 15s

  worker:
    <<: *service
    build: {context: ., target: worker}
    command: [stepsmith, worker, --gpus, none, --cpu-slots, "${STEPSMITH_CPU_SLOTS:-1}"]
    environment: *settings
    healthcheck: *worker-health
    deploy:
      # Unlike --scale, a number in .env holds for every later `up`.
      replicas: ${STEPSMITH_WORKER_CONTAINERS:-1}

  gpu-worker:
    <<: *service
    profiles: [gpu]
    build: {context: ., target: gpu-worker}
    command: [stepsmith, worker, --cpu-slots, "0"]
    environment: *settings
    healthcheck: *worker-health
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  database:
  files:
  datasets:
  backbones:
