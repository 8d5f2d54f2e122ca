{{/* Short enough for a suffix, and for the revision label of a StatefulSet's pods. */}}
{{- define "rioni.name" -}}
{{- contains "rioni" .Release.Name | ternary .Release.Name (printf "%s-rioni" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "rioni.selector" -}}
app.kubernetes.io/name: rioni
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rioni.labels" -}}
{{ include "rioni.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rioni.metadata" -}}
name: {{ include "rioni.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rioni.labels" . | nindent 2 }}
{{- end }}
