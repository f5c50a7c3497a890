{{- if not .Values.trial.enabled }}
{{- $store := required "set store.url to a bucket, or trial.enabled=true to try Tamis without one" .Values.store.url }}
{{- $args := list "broker" "--listen=0.0.0.0:7400" (printf "--servers=%s-server:7401" (include "tamis.name" .)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tamis.metadata" (list . "-broker") | nindent 2 }}
spec:
  {{- if not .Values.broker.autoscaling.enabled }}
  replicas: {{ .Values.broker.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "tamis.roleSelector" (list . "broker") | nindent 6 }}
  template:
    {{- include "tamis.pod" (dict "root" . "role" "broker" "settings" .Values.broker "args" $args "env" (dict "TAMIS_STORE" $store)) | nindent 4 }}
{{- end }}
