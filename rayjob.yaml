# A sweep as a KubeRay job: `kubectl apply -f rayjob.yaml`. See docs/sweeps.md.
# It is checked against the RayJob schema of KubeRay 1.7.0. It has NOT been launched.
# First replace MY-IMAGE, MY-BUCKET and MY-MLFLOW, and create the service accounts and the volume claim.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: weaktag-sweep
spec:
  entrypoint: weaktag sweep /data/sweep.yaml -o /data/sweep
  shutdownAfterJobFinishes: true
  # Give up if no GPU node comes within half an hour, as for want of a quota.
  preRunningDeadlineSeconds: 1800
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      # It runs the driver and the trials. Declaring no CPU keeps fits off it.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: &image MY-IMAGE
              env:
                - {name: WEAKTAG_HOME, value: /data/home}
                - {name: WEAKTAG_STORE, value: "s3://MY-BUCKET/store"}
                - {name: MLFLOW_TRACKING_URI, value: "http://MY-MLFLOW:5000"}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          # The autoscaler also uses this account, so KubeRay gives it the right to manage the cluster's pods.
          serviceAccountName: weaktag-head
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: weaktag-data}
    workerGroupSpecs:
      - groupName: gpu
        # Not 0: weaktag counts only the nodes that are up, and would plan for CPUs if it saw no GPU at its start.
        minReplicas: 1
        replicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
            serviceAccountName: weaktag-worker
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
