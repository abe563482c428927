# A Dask scheduler or worker runs any code that it is sent, so only geoweed's pods and the operator may reach one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: geoweed
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: geoweed}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: geoweed}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
