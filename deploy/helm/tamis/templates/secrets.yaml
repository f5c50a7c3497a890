{{- /* An upgrade keeps what each Secret holds, edits included. */}}
{{- if not .Values.auth.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tamis.metadata" (list . "-auth") | nindent 2 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace (include "tamis.authSecret" .)).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $token := randAlphaNum 32 }}
  cluster-secret: {{ randAlphaNum 32 | b64enc }}
  admin-token: {{ b64enc $token }}
  tokens: {{ printf "admin %s write\n" $token | b64enc }}
  {{- end }}
{{- end }}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "tamis.metadata" (list . "-tls") | nindent 2 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace (include "tamis.tlsSecret" .)).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $name := include "tamis.name" . }}
  {{- $service := printf "%s.%s" $name .Release.Namespace }}
  {{- $hosts := list (include "tamis.tlsName" .) $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) "localhost" | uniq }}
  {{- $authority := genCA (printf "%s authority" $name) 3650 }}
  {{- $certificate := genSignedCert $name (list "127.0.0.1") $hosts 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
