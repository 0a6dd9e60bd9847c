{{- if .Values.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "telewarp.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "telewarp.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
