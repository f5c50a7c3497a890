{{- range $role, $kind := dict "broker" "Deployment" "server" "StatefulSet" }}
{{- $scaling := (get $.Values $role).autoscaling }}
{{- if and $scaling.enabled (not $.Values.trial.enabled) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "tamis.metadata" (list $ (print "-" $role)) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: {{ $kind }}, name: {{ include "tamis.name" $ }}-{{ $role }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}
  # Each server that leaves makes the others download its files.
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
{{- end }}
{{- end }}
