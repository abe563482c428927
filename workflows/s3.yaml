# Every mosaic under a prefix, from a bucket to the same bucket. Put your own bucket's name in.
# Keys come from the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL), never from this file.
#   geoweed run workflows/s3.yaml --scheduler tcp://scheduler:8786
version: 1
flights: s3://my-bucket/flights
model: s3://my-bucket/model.gwm
out: s3://my-bucket/results
prescription:
  rate: 200
