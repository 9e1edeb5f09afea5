# PostgreSQL, Redis, the console and its workers. docs/containers.md says how to start them.
name: loadsplitter

x-loadsplitter: &loadsplitter
  build: .
  init: true
  # Sources, channels and single sign-on are set in the same file as the passwords.
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgresql://loadsplitter:${POSTGRES_PASSWORD:?Set it in .env}@postgres/loadsplitter
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis
    LOADSPLITTER_SECRET_KEY: ${LOADSPLITTER_SECRET_KEY:?Set it in .env}
    # The health check asks for localhost.
    LOADSPLITTER_HOSTS: localhost,${LOADSPLITTER_HOSTS:-127.0.0.1}

x-after-migrating: &after-migrating
  migrate:
    condition: service_completed_successfully
  redis:
    condition: service_healthy

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=200, -c, jit=off, -c, work_mem=32MB]
    shm_size: 256mb
    environment:
      POSTGRES_USER: loadsplitter
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because at its first start the image runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, loadsplitter]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    restart: unless-stopped

  migrate:
    <<: *loadsplitter
    command: [loadsplitter, migrate]
    depends_on:
      postgres:
        condition: service_healthy

  console:
    <<: *loadsplitter
    command: [loadsplitter, web, --bind, "0.0.0.0:8000"]
    ports:
      - 127.0.0.1:${CONSOLE_PORT:-8000}:8000
    volumes:
      - home:/var/lib/loadsplitter
    depends_on: *after-migrating
    healthcheck:
      # Directly, and not through a proxy that the variables may name for the outside.
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client as h; c = h.HTTPConnection("localhost:8000");
          c.request("GET", "/healthz"); assert c.getresponse().status == 200
      interval: 10s
      start_period: 30s
    restart: unless-stopped

  worker:
    <<: *loadsplitter
    # Each container is a server of its own, under its host name.
    command: [sh, -c, 'exec loadsplitter worker --server "$$(hostname)" --slots ${WORKER_SLOTS:-4}']
    depends_on: *after-migrating
    healthcheck:
      test: [CMD-SHELL, 'loadsplitter health --server "$$(hostname)"']
      interval: 30s
      start_period: 30s
    stop_grace_period: 90s
    restart: unless-stopped

volumes:
  postgres:
  home:
