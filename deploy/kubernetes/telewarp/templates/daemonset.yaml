apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "telewarp.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "telewarp.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "telewarp.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # They would define TELEWARP_ variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.stopSeconds 15 }}
      # The kubelet's folders are root's.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      initContainers:
        - name: prepare
          {{- include "telewarp.plugin" . | nindent 10 }}
          args: [--prepare]
      containers:
        - name: daemon
          {{- include "telewarp.image" . | nindent 10 }}
          command: [telewarpd]
          args:
            - {{ print "--socket=" .Values.hostFolder "/telewarp.sock" | quote }}
            - {{ print "--config=" .Values.hostFolder "/telewarp.ini" | quote }}
            - {{ print "--state-dir=" .Values.hostFolder "/state" | quote }}
            - --stop-timeout={{ .Values.stopSeconds }}s
            - --metrics=0.0.0.0:9464
            - --listen=:7463
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: TELEWARP_SERVER, value: {{ print "unix:" .Values.hostFolder "/telewarp.sock" | quote }}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: telewarp, containerPort: 7463}
            - {name: metrics, containerPort: 9464}
          # The first start tests each device. A drained daemon is alive, but not ready.
          startupProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # Kubernetes has no other way to open the node's GPUs to a pod. Workers give up every capability.
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: node, mountPath: {{ .Values.hostFolder | quote }}}
            - {name: keys, mountPath: {{ print .Values.hostFolder "/state/keys" | quote }}}
        - name: plugin
          {{- include "telewarp.plugin" . | nindent 10 }}
          args:
            - --memory-percent={{ .Values.memoryPercent }}
            {{- if .Values.useCpu }}
            - --use-cpu
            {{- end }}
      volumes:
        - name: node
          hostPath: {path: {{ .Values.hostFolder | quote }}, type: DirectoryOrCreate}
        - name: device-plugins
          hostPath: {path: {{ print .Values.kubeletFolder "/device-plugins" | quote }}, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ print .Values.kubeletFolder "/pod-resources" | quote }}, type: Directory}
        - name: settings
          configMap: {name: {{ .Release.Name | quote }}}
        - name: keys
          secret: {secretName: {{ .Release.Name | quote }}, defaultMode: 0400}
