{{- if not .Values.trial.enabled }}
{{- $server := .Values.server }}
{{- /* The rest of the volume is for the file system, and for evicted files that a scan still reads. */}}
{{- $cacheSize := printf "%dMiB" (div (mul $server.volume.sizeGiB 1024 80) 100) }}
{{- $env := dict "TAMIS_STORE" .Values.store.url "TAMIS_CACHE_DIR" "/cache" "TAMIS_CACHE_SIZE" $cacheSize }}
{{- $args := list "server" "--listen=0.0.0.0:7401" }}
# Brokers find the servers by this name, and place files by each pod's host name.
apiVersion: v1
kind: Service
metadata:
  {{- include "tamis.metadata" (list . "-server") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "tamis.roleSelector" (list . "server") | nindent 4 }}
  ports:
    - {name: grpc, port: 7401}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tamis.metadata" (list . "-server") | nindent 2 }}
spec:
  {{- if not $server.autoscaling.enabled }}
  replicas: {{ $server.replicas }}
  {{- end }}
  serviceName: {{ include "tamis.name" . }}-server
  podManagementPolicy: Parallel
  # A cache holds nothing that the bucket lacks.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  selector:
    matchLabels:
      {{- include "tamis.roleSelector" (list . "server") | nindent 6 }}
  template:
    {{- include "tamis.pod" (dict "root" . "role" "server" "settings" $server "args" $args "env" $env "mount" "/cache") | nindent 4 }}
  {{- include "tamis.claims" $server.volume | nindent 2 }}
{{- end }}
