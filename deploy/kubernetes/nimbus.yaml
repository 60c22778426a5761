apiVersion: v1
kind: Service
metadata:
  name: nimbus
spec:
  selector: {app.kubernetes.io/name: downpour, app.kubernetes.io/component: nimbus}
  ports:
    - {name: https, port: 8080, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nimbus
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: downpour
      app.kubernetes.io/component: nimbus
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
        - name: nimbus
          image: downpour
          args:
            - nimbus
            - --listen=0.0.0.0:8080
            - --allow-host=nimbus.downpour.svc
            - --token-file=/etc/downpour/token/token
            - --tls-certificate=/etc/downpour/tls/tls.crt
            - --tls-key=/etc/downpour/tls/tls.key
            - --tls-authority=/etc/downpour/tls/ca.crt
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: environment, optional: true}
          ports:
            - {name: https, containerPort: 8080}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/downpour}
            - {name: temporary, mountPath: /tmp}
            - {name: tls, mountPath: /etc/downpour/tls, readOnly: true}
            - {name: token, mountPath: /etc/downpour/token, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
        - {name: tls, secret: {secretName: tls, defaultMode: 0440}}
        - {name: token, secret: {secretName: token, defaultMode: 0440}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nimbus
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: downpour, app.kubernetes.io/component: nimbus}
