# A cluster on one machine. No port is published: the scheduler runs any code that it is sent.
#   WORKFLOW=s3://bucket/season.yaml docker compose -f deploy/compose.yaml up --build --exit-code-from run
name: geoweed

x-geoweed: &geoweed
  image: geoweed
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: [/tmp]
  environment: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_DEFAULT_REGION, AWS_ENDPOINT_URL]

services:
  scheduler:
    <<: *geoweed
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [dask, scheduler, --no-dashboard]
    mem_limit: 1g
  worker:
    <<: *geoweed
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "2", --memory-limit, 4GiB, --no-dashboard]
    depends_on: [scheduler]
    deploy: {replicas: 2}
    mem_limit: 4g
  run:
    <<: *geoweed
    command: [geoweed, run, "${WORKFLOW:?set WORKFLOW to the URL of a workflow file}", --scheduler, "tcp://scheduler:8786"]
    depends_on: [worker]
    mem_limit: 1g
