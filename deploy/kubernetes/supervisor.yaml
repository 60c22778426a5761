# Gives each supervisor a name that outlasts its pod, and that one certificate can cover.
apiVersion: v1
kind: Service
metadata:
  name: supervisor
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: downpour, app.kubernetes.io/component: supervisor}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: supervisor
spec:
  replicas: 3
  serviceName: supervisor
  # Lets the jobs settle before an update takes the next pod.
  minReadySeconds: 20
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: downpour
      app.kubernetes.io/component: supervisor
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: supervisor
          image: downpour
          args:
            - supervisor
            - --host=$(POD).supervisor.downpour.svc.cluster.local
            - --port=6700
            # They would end with the container anyway. This way they take a last checkpoint, and move at once.
            - --stop-workers
            - --tls-certificate=/etc/downpour/tls/tls.crt
            - --tls-key=/etc/downpour/tls/tls.key
            - --tls-authority=/etc/downpour/tls/ca.crt
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: environment, optional: true}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          readinessProbe:
            tcpSocket: {port: 6700}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/downpour}
            - {name: temporary, mountPath: /tmp}
            - {name: tls, mountPath: /etc/downpour/tls, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
        - {name: tls, secret: {secretName: tls, defaultMode: 0440}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: supervisor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: downpour, app.kubernetes.io/component: supervisor}
