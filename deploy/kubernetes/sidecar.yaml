# Toolgate beside an agent runtime, as a native sidecar (Kubernetes 1.29 or later).
# Replace both images, and create the Secret `toolgate` as docs/deploying.md shows.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 2
  selector:
    matchLabels:
      app: agent
  template:
    metadata:
      labels:
        app: agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Shared: the agent stops first, then the gateway needs up to 35 s for calls and a few for its last writes.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      initContainers:
        - name: toolgate
          image: toolgate:0.1.0
          # This makes it a sidecar: it starts before the agent and is stopped after it.
          restartPolicy: Always
          env:
            # Only this pod reaches the API.
            - name: TOOLGATE__SERVER__LISTEN
              value: 127.0.0.1:8080
            # Probes and scrapes come to the pod's address.
            - name: TOOLGATE__SERVER__OPS_LISTEN
              value: 0.0.0.0:9464
            # Half of the memory limit below.
            - name: TOOLGATE__LIMITS__BUFFERED_BYTES
              value: "268435456"
            # An eighth of it.
            - name: TOOLGATE__LIMITS__SCHEMA_BYTES
              value: "67108864"
            - name: TOOLGATE__STORE__URL
              valueFrom:
                secretKeyRef: {name: toolgate, key: store-url}
            - name: TOOL_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: toolgate, key: secret-key}
            - name: TOOL_SECRET_KEY_PREVIOUS
              valueFrom:
                secretKeyRef: {name: toolgate, key: secret-key-previous, optional: true}
            - name: TOOLGATE_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: toolgate, key: admin-key}
          ports:
            - name: toolgate-ops
              containerPort: 9464
          # The agent starts once this passes.
          startupProbe:
            httpGet: {path: /readyz, port: 9464}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: 9464}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 9464}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
      containers:
        - name: agent
          image: your-agent:1.0.0
          env:
            - name: GATEWAY_URL
              value: http://127.0.0.1:8080
