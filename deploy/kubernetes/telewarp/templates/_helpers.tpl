{{- define "telewarp.labels" -}}
app.kubernetes.io/name: telewarp
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "telewarp.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "telewarp.labels" . | nindent 2 }}
{{- end }}

{{- define "telewarp.image" -}}
image: {{ required "set image to the server image that you built and pushed" .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{- define "telewarp.plugin" -}}
{{ include "telewarp.image" . }}
command:
  - python3
  - /usr/share/telewarp/device-plugin
  - {{ print "--folder=" .Values.hostFolder | quote }}
  - --settings=/settings/telewarp.ini
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  requests: {cpu: 10m, memory: 64Mi}
volumeMounts:
  - {name: node, mountPath: {{ .Values.hostFolder | quote }}}
  - {name: settings, mountPath: /settings}
  - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
  - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
{{- end }}
