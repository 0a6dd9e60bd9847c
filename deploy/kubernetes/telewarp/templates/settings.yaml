apiVersion: v1
kind: ConfigMap
metadata: {{- include "telewarp.metadata" . | nindent 2 }}
data:
  {{- $text := .Values.settings }}
  {{- range $name, $tenant := .Values.remoteTenants }}
  {{- $text = printf "%s\n[tenant %s]" $text $name }}
  {{- range $key, $value := $tenant.settings }}
  {{- $text = printf "%s\n%s = %s" $text $key (toJson $value) }}
  {{- end }}
  {{- end }}
  telewarp.ini: {{ print $text "\n" | toJson }}
