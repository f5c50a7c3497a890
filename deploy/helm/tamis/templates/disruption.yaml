{{- if not .Values.trial.enabled }}
{{- range $role := list "broker" "server" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tamis.metadata" (list $ (print "-" $role)) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tamis.roleSelector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
