# Needs the secrets "ferryq" and "ferryq-tls", and an image of your own. See docs/deploying.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ferryq
  labels: {app.kubernetes.io/name: ferryq}
spec:
  replicas: 3
  serviceName: ferryq-peers
  # A cluster is founded once all listed peers answer, so none can wait for another to be ready.
  # Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: ferryq}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ferryq}
    spec:
      automountServiceAccountToken: false
      # The services' variables would start with FERRYQ_, like the server's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 9324
        runAsGroup: 9324
        fsGroup: 9324
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: ferryq}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ferryq}
      containers:
        - name: ferryq
          image: ferryq:local
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Kubernetes copies this label from the machine to the pod, from version 1.35.
            - name: FERRYQ_ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
            # Further pods join through these three, so the list never changes.
            - name: FERRYQ_PEERS
              value: ferryq-0.ferryq-peers:9424,ferryq-1.ferryq-peers:9424,ferryq-2.ferryq-peers:9424
            - {name: FERRYQ_ADVERTISE, value: "$(POD_NAME).ferryq-peers:9424"}
            - {name: FERRYQ_LOG_FORMAT, value: json}
            # The default follows the machine's cores, not the request below.
            - {name: FERRYQ_THREADS, value: "2"}
            - {name: FERRYQ_CLUSTER_SECRET_FILE, value: /secrets/FERRYQ_CLUSTER_SECRET}
            - {name: FERRYQ_ACCESS_KEY_ID_FILE, value: /secrets/FERRYQ_ACCESS_KEY_ID}
            - {name: FERRYQ_SECRET_ACCESS_KEY_FILE, value: /secrets/FERRYQ_SECRET_ACCESS_KEY}
            - {name: FERRYQ_METRICS_TOKEN_FILE, value: /secrets/FERRYQ_METRICS_TOKEN}
            # Without these two, the network can read every message. Probes need no HTTPS.
            - {name: FERRYQ_TLS_CERT_FILE, value: /tls/tls.crt}
            - {name: FERRYQ_TLS_KEY_FILE, value: /tls/tls.key}
          ports:
            - {name: api, containerPort: 9324}
            - {name: peers, containerPort: 9424}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            failureThreshold: 300
          # Not /readyz: a restart does not help a node that waits for its peers.
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 2
          lifecycle:
            # Time for the service to stop sending new connections here.
            preStop:
              sleep: {seconds: 5}
          # No CPU limit: a throttled node misses heartbeats.
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: ferryq, defaultMode: 0440}
        - name: tls
          secret: {secretName: ferryq-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
