# A RayJob for KubeRay, which makes a cluster for one run and then deletes it.
# clusters/Dockerfile builds the image, and docs/clusters.md has the service account.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vcl
spec:
  # For `kubectl create -f`. `vcl submit` puts its own in its place.
  entrypoint: python /opt/vcl/launch/sweep.py p2a/alpha --store <STORE_URL>
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  # A lost head gets a new cluster, where the run resumes from the store.
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 300}
    # The submitting pod needs the dashboard's port, so a token guards it inside Kubernetes, and
    # nothing exposes it outside.
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      # With no CPUs to offer, it runs the driver and never a step.
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: vcl
          containers:
            - name: head
              image: &image <IMAGE>
              resources:
                requests: {cpu: 2, memory: 8Gi}
                limits: {cpu: 2, memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: vcl
            # The nodes need NVIDIA's driver 580 or later.
            # GKE's label for spot nodes. On EKS: eks.amazonaws.com/capacityType: SPOT
            nodeSelector: {cloud.google.com/gke-spot: "true"}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
              - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                # Steps are sized from these while no worker exists.
                resources:
                  requests: {cpu: 7, memory: 24Gi, nvidia.com/gpu: 1}
                  limits: {cpu: 7, memory: 24Gi, nvidia.com/gpu: 1}
                env:
                  - {name: VCL_CACHE, value: /cache/vcl}
                  - {name: VCL_CACHE_GB, value: "45"}
                volumeMounts:
                  - {name: cache, mountPath: /cache}
            # The node's own disk, which is its NVMe in a node pool with local SSDs. Raise both sizes
            # to the `cache_gb` of `vcl estimate`.
            volumes:
              - {name: cache, emptyDir: {sizeLimit: 50Gi}}
