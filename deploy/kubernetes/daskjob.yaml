# One run under the Dask Kubernetes operator. deploy/README.md says how to make its two secrets.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: daskcluster
spec:
  job:
    spec:
      restartPolicy: OnFailure  # each try carries on from the checkpoint
      volumes: &volumes
        - name: tls
          secret: {secretName: daskcluster-tls}
      containers:
        - name: job
          image: &image daskcluster:latest
          imagePullPolicy: IfNotPresent
          args:
            - daskcluster
            - select-k
            - s3://example-bucket/rows.zarr
            - --out=s3://example-bucket/run.zarr
            - --checkpoint=s3://example-bucket/checkpoint
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
          env: &env
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://daskcluster-scheduler:8786"}
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/tls.key}
          envFrom: &storage
            - secretRef: {name: daskcluster-s3}
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
  cluster:
    spec:
      scheduler:
        spec:
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              imagePullPolicy: IfNotPresent
              args:
                - dask
                - scheduler
                - --protocol=tls
                - --port=8786
                - --dashboard-address=127.0.0.1:8787
                - --preload=daskcluster.cli.launch.tls
              env: *env
              volumeMounts: *mounts
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: daskcluster
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
      worker:
        replicas: 4
        spec:
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              imagePullPolicy: IfNotPresent
              args:
                - dask
                - worker
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=4
                - --memory-limit=8GiB
                - --dashboard-address=127.0.0.1:0
                - --preload=daskcluster.cli.launch.tls
                - --preload-nanny=daskcluster.cli.launch.tls
              env: *env
              envFrom: *storage
              volumeMounts: *mounts
              resources:
                limits: {cpu: "4", memory: 8Gi}
