x-service: &service
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

x-tokens: &tokens
  EIGENSTREAM_TOKEN: "${EIGENSTREAM_TOKEN:?set EIGENSTREAM_TOKEN to a long random secret}"
  EIGENSTREAM_INGEST_TOKEN: "${EIGENSTREAM_INGEST_TOKEN:-}"
  EIGENSTREAM_READ_TOKEN: "${EIGENSTREAM_READ_TOKEN:-}"

services:
  eigenstream:
    <<: *service
    command: ["eigenstream", "serve", "--workers", "2"]
    environment: *tokens
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data

  replica:
    <<: *service
    profiles: [cluster]
    command: ["eigenstream", "serve", "--scheduler", "tcp://scheduler:8786", "--allow-source", "/sources"]
    environment:
      <<: *tokens
      EIGENSTREAM_DATABASE_URL: postgresql://eigenstream@postgres:5432/eigenstream
      PGPASSWORD: "${EIGENSTREAM_DATABASE_PASSWORD:-}"
    deploy:
      replicas: 2
    ports:
      - "127.0.0.1:8001-8002:8000"
    volumes:
      - &sources "${EIGENSTREAM_SOURCES:-./sources}:/sources:ro"
    depends_on:
      postgres:
        condition: service_healthy
      worker:
        condition: service_started

  postgres:
    image: postgres:17
    profiles: [cluster]
    environment:
      POSTGRES_USER: eigenstream
      # The image does not start with an empty password.
      POSTGRES_PASSWORD: "${EIGENSTREAM_DATABASE_PASSWORD:-}"
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "eigenstream"]
      interval: 2s
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

  # A scheduler runs any code that it is sent, so its port must never be published.
  scheduler:
    <<: *service
    profiles: [cluster]
    command: ["dask", "scheduler", "--host", "scheduler", "--port", "8786", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    healthcheck:
      disable: true

  worker:
    <<: *service
    profiles: [cluster]
    command: ["dask", "worker", "tcp://scheduler:8786", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    healthcheck:
      disable: true
    deploy:
      replicas: 2
    volumes:
      - *sources
    depends_on: [scheduler]

volumes:
  data:
  postgres:
