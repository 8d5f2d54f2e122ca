{{/* The rules that span several values. values.schema.json has the others. */}}
{{- define "rioni.checks" -}}
{{- $auth := .Values.auth }}
{{- if not $auth.mode }}
  {{- fail "Choose how callers are identified: set auth.mode to jwt, introspection, tokeninfo or tokens, or to none to let everyone in who can reach the Service." }}
{{- end }}
{{- if and (eq $auth.mode "jwt") (not (and (or $auth.issuer $auth.jwksUrl) $auth.audiences)) }}
  {{- fail "auth.mode jwt needs auth.audiences, and auth.issuer or auth.jwksUrl." }}
{{- end }}
{{- with $auth.introspection }}
  {{- if and (eq $auth.mode "introspection") (not (and (or $auth.issuer .url) .clientId .clientSecret.secret)) }}
    {{- fail "auth.mode introspection needs auth.introspection.clientId, auth.introspection.clientSecret.secret, and auth.issuer or auth.introspection.url." }}
  {{- end }}
{{- end }}
{{- if and (eq $auth.mode "tokeninfo") (not $auth.tokeninfoUrl) }}
  {{- fail "auth.mode tokeninfo needs auth.tokeninfoUrl." }}
{{- end }}
{{- if and (eq $auth.mode "tokens") (not $auth.tokens.secret) }}
  {{- fail "auth.mode tokens needs auth.tokens.secret." }}
{{- end }}
{{- range $name, $rule := dict
  "issuer" (list $auth.issuer "jwt" "introspection")
  "audiences" (list $auth.audiences "jwt" "introspection")
  "jwksUrl" (list $auth.jwksUrl "jwt")
  "introspection" (list (or $auth.introspection.url $auth.introspection.clientId $auth.introspection.clientSecret.secret) "introspection")
  "tokeninfoUrl" (list $auth.tokeninfoUrl "tokeninfo")
  "tokens" (list $auth.tokens.secret "jwt" "introspection" "tokeninfo" "tokens")
  "ca" (list $auth.ca.secret "jwt" "introspection" "tokeninfo") }}
  {{- if and (first $rule) (not (has $auth.mode (rest $rule))) }}
    {{- fail (printf "auth.%s has no effect with auth.mode %s." $name $auth.mode) }}
  {{- end }}
{{- end }}

{{- if not .Values.image.repository }}
  {{- fail "Set image.repository. No image is published: build the Dockerfile, and push it where your cluster can pull it." }}
{{- end }}

{{- if eq .Values.storage "kafka" }}
  {{- if not (and .Values.kafka.brokers .Values.database.url.secret) }}
    {{- fail "storage kafka needs kafka.brokers and database.url.secret." }}
  {{- end }}
  {{- if gt (int .Values.kafka.minInsyncReplicas) (int .Values.kafka.replicationFactor) }}
    {{- fail "kafka.minInsyncReplicas is above kafka.replicationFactor." }}
  {{- end }}
{{- else }}
  {{- if or (gt (int .Values.replicas) 1) .Values.autoscaling.enabled }}
    {{- fail "The embedded store has one pod. For more replicas or autoscaling, set storage to kafka." }}
  {{- end }}
  {{- if or .Values.kafka.brokers .Values.kafka.options.secret .Values.kafka.storageSecrets.secret .Values.database.url.secret }}
    {{- fail "The kafka and database values have no effect unless storage is kafka." }}
  {{- end }}
{{- end }}

{{- with .Values.autoscaling }}
  {{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) }}
    {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas." }}
  {{- end }}
{{- end }}
{{- if and .Values.httpRoute.enabled (not .Values.httpRoute.parentRefs) }}
  {{- fail "The route needs httpRoute.parentRefs." }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
  {{- fail "The ingress needs ingress.host." }}
{{- end }}
{{- if and .Values.metrics.serviceMonitor.enabled (not .Values.metrics.enabled) }}
  {{- fail "The ServiceMonitor needs metrics.enabled." }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- if and .value (has .name (list "RIONI_DATABASE_URL" "RIONI_AUTH_CLIENT_SECRET" "RIONI_AUDIT_SALT" "RIONI_SECRETS_KEY")) }}
    {{- fail (printf "extraEnv: %s is a secret. Refer to a Secret instead of giving its value." .name) }}
  {{- end }}
{{- end }}
{{- end }}
