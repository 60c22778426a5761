apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: downpour
resources:
  - namespace.yaml
  - nimbus.yaml
  - supervisor.yaml
images:
  - name: downpour
    newName: registry.example.com/downpour
    newTag: 0.4.0
configMapGenerator:
  - name: settings
    literals:
      - DOWNPOUR_STORE=etcd://etcd1.example.com:2379,etcd2.example.com:2379,etcd3.example.com:2379/downpour
      - DOWNPOUR_STORAGE=s3://example-bucket/downpour
      - DOWNPOUR_SLOTS=4
      - DOWNPOUR_LOG_FORMAT=json
