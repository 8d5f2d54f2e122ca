apiVersion: v1
kind: Service
metadata:
  {{- include "rioni.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "rioni.selector" . | nindent 4 }}
  ports:
    - name: {{ empty .Values.tls.secret | ternary "http" "https" }}
      port: {{ .Values.service.port }}
      targetPort: api
---
# Metrics need no token, so they stay off the Service that a load balancer may expose.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rioni.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rioni.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  # A pod that is not ready is the one to look at.
  publishNotReadyAddresses: true
  selector:
    {{- include "rioni.selector" . | nindent 4 }}
  {{- if .Values.metrics.enabled }}
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
      targetPort: metrics
  {{- end }}
