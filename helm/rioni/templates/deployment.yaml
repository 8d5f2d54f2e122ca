{{- if eq .Values.storage "kafka" }}
{{- include "rioni.checks" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rioni.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ kindIs "invalid" .Values.replicas | ternary 3 .Values.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "rioni.selector" . | nindent 6 }}
  template:
    {{- include "rioni.pod" . | nindent 4 }}
{{- end }}
