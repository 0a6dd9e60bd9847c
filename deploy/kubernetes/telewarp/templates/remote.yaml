apiVersion: v1
kind: Service
metadata: {{- include "telewarp.metadata" . | nindent 2 }}
spec:
  selector: {{- include "telewarp.labels" . | nindent 4 }}
  ports:
    - {name: telewarp, port: 7463}
  # All of a program's connections must reach one daemon.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}

{{- /* A key is made once, and read back at each upgrade. */}}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace .Release.Name).data | default dict }}
{{- $files := dict }}
{{- range $name, $tenant := .Values.remoteTenants }}
{{- $file := print $name ".key" }}
{{- $key := get $earlier $file | b64dec | regexFind "[0-9a-f]{64}" | default (randBytes 32 | sha256sum) }}
{{- $_ := set $files $file (printf "telewarp-key 1\n%s\n" $key | b64enc) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ print $.Release.Name "-" $name | quote }}
  namespace: {{ $tenant.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "telewarp.labels" $ | nindent 4 }}
data:
  {{- $host := printf "%s.%s.svc.%s" $.Release.Name $.Release.Namespace $.Values.clusterDomain }}
  TELEWARP_SERVER: {{ printf "telewarp://%s:%s@%s:7463" $name $key $host | b64enc }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "telewarp.metadata" . | nindent 2 }}
data: {{ toJson $files }}
