{{/* Leaves room for "-server" and for the hash that a StatefulSet's pods get as a label. */}}
{{- define "tamis.name" -}}
{{ ternary .Release.Name (printf "%s-tamis" .Release.Name) (contains "tamis" .Release.Name) | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- define "tamis.selector" -}}
app.kubernetes.io/name: tamis
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context and "broker" or "server". */}}
{{- define "tamis.roleSelector" -}}
{{ include "tamis.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tamis.labels" -}}
{{ include "tamis.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context and what follows the release's name. */}}
{{- define "tamis.metadata" -}}
name: {{ include "tamis.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "tamis.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "tamis.authSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-auth" (include "tamis.name" .)) }}
{{- end }}

{{- define "tamis.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "tamis.name" .)) }}
{{- end }}

{{- define "tamis.tlsName" -}}
{{ .Values.tls.serverName | default (printf "%s.%s.svc" (include "tamis.name" .) .Release.Namespace) }}
{{- end }}

{{- define "tamis.monitoringMetadata" -}}
{{ include "tamis.metadata" . }}
{{- with (first .).Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
