# Secrets come from .env: see docs/guides/operations.md.
services:
  gateway:
    build: .
    command: [doorward, serve, --host, 0.0.0.0, --workers, "2"]
    env_file: .env
    environment:
      DOORWARD_DATABASE_URL: postgresql://doorward:${POSTGRES_PASSWORD:?set it in .env}@postgres/doorward
      DOORWARD_REDIS_URL: redis://redis
      DOORWARD_POLICY_DIR: /policy
      DOORWARD_DATA_DIR: /data
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - type: bind # The short form would read a bare folder name as the name of a volume.
        source: ${DOORWARD_POLICY_DIR:-.}
        target: /policy
        read_only: true
      - data:/data # The embedding model is fetched into it.
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  postgres:
    image: pgvector/pgvector:pg17-trixie
    user: postgres
    environment:
      POSTGRES_USER: doorward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, doorward]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    user: redis
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 12

volumes:
  data:
  database:
