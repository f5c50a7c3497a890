{{- $monitoring := .Values.monitoring }}
# Apart from the brokers' Service, which may face the world.
apiVersion: v1
kind: Service
metadata:
  {{- include "tamis.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "tamis.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tamis.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "tamis.roleSelector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tamis.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tamis.monitoringMetadata" (list . "-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  tamis.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
