# Runs as it is after `geoweed demo -o demo` in the repository's root:
#   geoweed run workflows/local.yaml
version: 1
flights:
  - image: ../demo/field.tif
    field: Demo field
    date: 2026-05-12
    boundary: ../demo/boundary.gpkg
model: ../demo/model.gwm
out: ../demo/season
prescription:
  rate: 200
  dose: 1.5
  position_error: rtk
  format: isoxml
