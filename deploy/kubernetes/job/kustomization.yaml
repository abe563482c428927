resources:
  - ../base
  - job.yaml
# Set newName to your registry's copy of the image.
images:
  - name: geoweed
    newTag: 0.10.0
