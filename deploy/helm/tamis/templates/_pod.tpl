{{/*
The pod of a broker, a server or the trial. Takes a dict of: root, role (its label), settings (its
part of the values), args, env, and mount (where settings.volume goes, if it has one).
*/}}
{{- define "tamis.pod" -}}
{{- $root := .root }}
{{- $values := .root.Values }}
{{- $isBroker := eq .role "broker" }}
{{- $selector := include "tamis.roleSelector" (list .root .role) }}
{{- $env := merge (dict "TAMIS_METRICS_LISTEN" "0.0.0.0:9464") .env }}
{{- if $isBroker }}
{{- $_ := set $env "TAMIS_TOKENS" "/etc/tamis/auth/tokens" }}
{{- end }}
{{- if $values.tls.enabled }}
{{- $_ := set $env "TAMIS_TLS_CERT" "/etc/tamis/tls/tls.crt" }}
{{- $_ = set $env "TAMIS_TLS_KEY" "/etc/tamis/tls/tls.key" }}
{{- $_ = set $env "TAMIS_TLS_CA" "/etc/tamis/tls/ca.crt" }}
{{- $_ = set $env "TAMIS_TLS_NAME" (include "tamis.tlsName" .root) }}
{{- end }}
{{- $env = mergeOverwrite $env $values.env (.settings.env | default dict) -}}
metadata:
  labels:
    {{- mergeOverwrite (dict) $values.podLabels (fromYaml $selector) | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "tamis.name" .root }}
  automountServiceAccountToken: false
  # They would be variables that start with TAMIS_.
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ add .settings.drainSeconds 15 }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- $selector | nindent 10 }}
    {{- end }}
  {{- range $key, $value := pick .settings "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{ $key }}:
    {{- toYaml $value | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: tamis
      {{- $repository := required "set image.repository to where you pushed the image of deploy/Dockerfile" $values.image.repository }}
      image: {{ printf "%s:%s" $repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ toJson .args }}
      ports:
        - {name: grpc, containerPort: {{ ternary 7400 7401 $isBroker }}}
        - {name: metrics, containerPort: 9464}
      {{- with $values.store.existingSecret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      env:
        - name: TAMIS_CLUSTER_SECRET
          valueFrom:
            secretKeyRef: {name: {{ include "tamis.authSecret" .root | quote }}, key: cluster-secret}
        {{- if not (hasKey $env "TAMIS_THREADS") }}
        - name: TAMIS_THREADS
          valueFrom:
            resourceFieldRef: {resource: {{ ternary "limits" "requests" (hasKey .settings.resources.limits "cpu") }}.cpu}
        {{- end }}
        {{- range $name, $value := $env }}
        - name: {{ quote $name }}
          {{- /* toJson keeps a large number from becoming 1e+06. */}}
          value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
        {{- end }}
      resources:
        {{- toYaml .settings.resources | nindent 8 }}
      # A broker is ready while some server takes its work, and a server once it can use the store.
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 5
      startupProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      {{- with .settings.drainSeconds }}
      lifecycle:
        preStop:
          sleep: {seconds: {{ . }}}
      {{- end }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: spill, mountPath: /tmp}
        {{- with .mount }}
        - {name: files, mountPath: {{ . }}}
        {{- end }}
        {{- if $isBroker }}
        - {name: auth, mountPath: /etc/tamis/auth, readOnly: true}
        {{- end }}
        {{- if $values.tls.enabled }}
        - {name: tls, mountPath: /etc/tamis/tls, readOnly: true}
        {{- end }}
  volumes:
    - {name: spill, emptyDir: {}}
    {{- if and .mount (not .settings.volume.persistent) }}
    - {name: files, emptyDir: {sizeLimit: {{ .settings.volume.sizeGiB }}Gi}}
    {{- end }}
    {{- if $isBroker }}
    - name: auth
      secret:
        secretName: {{ include "tamis.authSecret" .root | quote }}
        items: [{key: tokens, path: tokens}]
    {{- end }}
    {{- if $values.tls.enabled }}
    - name: tls
      secret: {secretName: {{ include "tamis.tlsSecret" .root | quote }}}
    {{- end }}
{{- end }}

{{/* Takes the volume part of the values. */}}
{{- define "tamis.claims" -}}
{{- if .persistent -}}
volumeClaimTemplates:
  - metadata: {name: files}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .sizeGiB }}Gi}
{{- end }}
{{- end }}
