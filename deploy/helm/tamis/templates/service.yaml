apiVersion: v1
kind: Service
metadata:
  {{- include "tamis.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "tamis.roleSelector" (list . "broker") | nindent 4 }}
  ports:
    # gRPC, Flight SQL, HTTP and the console.
    - {name: api, port: {{ .Values.service.port }}, targetPort: grpc}
