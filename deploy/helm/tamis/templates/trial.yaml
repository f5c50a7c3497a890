{{- if .Values.trial.enabled }}
{{- if .Values.store.url }}
{{- fail "trial.enabled keeps tables on a volume, so it cannot go with store.url" }}
{{- end }}
{{- $env := dict "TAMIS_STORE" "/data/tables" "TAMIS_DEMO" (toString .Values.trial.demo) }}
{{- $args := list "local" "--listen=0.0.0.0:7400" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tamis.metadata" (list . "-trial") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "tamis.name" . }}-metrics
  selector:
    matchLabels:
      {{- include "tamis.roleSelector" (list . "broker") | nindent 6 }}
  template:
    {{- include "tamis.pod" (dict "root" . "role" "broker" "settings" .Values.trial "args" $args "env" $env "mount" "/data") | nindent 4 }}
  {{- include "tamis.claims" .Values.trial.volume | nindent 2 }}
{{- end }}
