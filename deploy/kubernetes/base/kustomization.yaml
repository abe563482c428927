resources:
  - network-policy.yaml
