{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tamis.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tamis.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7401}]
      from:
        - podSelector:
            matchLabels:
              {{- include "tamis.selector" . | nindent 14 }}
    {{- range $port, $peers := dict "7400" .Values.networkPolicy.clients "9464" .Values.networkPolicy.scrapers }}
    - ports: [{port: {{ $port }}}]
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
