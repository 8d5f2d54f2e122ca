{{- define "rioni.pod" -}}
{{- $secrets := include "rioni.secrets" . | fromYaml }}
{{- $scheme := empty .Values.tls.secret | ternary "HTTP" "HTTPS" -}}
metadata:
  labels:
    {{- merge (include "rioni.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  # A Service named rioni would otherwise put its own RIONI_ variables among the settings.
  enableServiceLinks: false
  automountServiceAccountToken: false
  # After the delay: up to 20 seconds for clients, and then the time to close the log and the store.
  terminationGracePeriodSeconds: {{ add (include "rioni.shutdownDelaySeconds" .) 45 }}
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  containers:
    - name: rioni
      image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - serve
        {{- range .Values.auth.audiences }}
        - {{ printf "--auth-audience=%s" . | quote }}
        {{- end }}
        {{- range .Values.auth.admins }}
        - {{ printf "--admin=%s" . | quote }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        {{- range $name, $value := include "rioni.variables" . | fromYaml }}
        {{- if $value }}
        - name: {{ $name }}
          value: {{ quote $value }}
        {{- end }}
        {{- end }}
        {{- range $name, $ref := dict "RIONI_AUDIT_SALT" .Values.auth.auditSalt "RIONI_SECRETS_KEY" .Values.secretsKey }}
        {{- if .secret }}
        - name: {{ $name }}
          valueFrom:
            secretKeyRef: {name: {{ quote .secret }}, key: {{ quote .key }}}
        {{- end }}
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - {name: api, containerPort: 8080}
        {{- if .Values.metrics.enabled }}
        - {name: metrics, containerPort: {{ .Values.metrics.port }}}
        {{- end }}
      # Five minutes, for a migration of the store or a recovery of the embedded log.
      startupProbe:
        httpGet: {path: /health, port: api, scheme: {{ $scheme }}}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 150
      # Not /ready: a restart does not mend Kafka or Postgres.
      livenessProbe:
        httpGet: {path: /health, port: api, scheme: {{ $scheme }}}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /ready, port: api, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        # For SQLite's temporary files.
        - {name: tmp, mountPath: /tmp}
        {{- if ne .Values.storage "kafka" }}
        - {name: data, mountPath: /var/lib/rioni}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $name }}, mountPath: /etc/rioni/{{ $name }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- range $name, $secret := $secrets }}
    {{- if $secret }}
    - name: {{ $name }}
      # 0440: the process reads it through fsGroup.
      secret: {secretName: {{ quote $secret }}, defaultMode: 288}
    {{- end }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  topologySpreadConstraints:
    {{- with .Values.topologySpreadConstraints }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "rioni.selector" $ | nindent 10 }}
    {{- end }}
  {{- range $name, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
  {{- with $value }}
  {{ $name }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
{{- end }}
