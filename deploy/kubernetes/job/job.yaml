# One season: a cluster that lives as long as `geoweed run` does.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: geoweed-season
  labels:
    app.kubernetes.io/part-of: geoweed
spec:
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: &unprivileged
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes: &scratch
            - {name: tmp, emptyDir: {sizeLimit: 20Gi}}
          containers:
            - name: worker
              image: geoweed
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "2", --memory-limit, 4GiB, --no-dashboard]
              envFrom:
                - secretRef: {name: geoweed-storage}
              # docs/benchmarks.md: two threads map in under 1.5 GiB. The rest is for --rows and prescriptions.
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {memory: 4Gi}
              securityContext: &locked
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: &tmp
                - {name: tmp, mountPath: /tmp}
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *unprivileged
          volumes: *scratch
          containers:
            - name: scheduler
              image: geoweed
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: 500m, memory: 512Mi}
                limits: {memory: 1Gi}
              securityContext: *locked
              volumeMounts: *tmp
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: geoweed-season
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  job:
    spec:
      # With the operator's default, a failed flight would restart the job and keep the workers up for ever.
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: *unprivileged
      volumes: *scratch
      containers:
        - name: run
          image: geoweed
          args: [geoweed, run, "s3://my-bucket/season.yaml"]
          envFrom:
            - secretRef: {name: geoweed-storage}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext: *locked
          volumeMounts: *tmp
