{{- define "rioni.ingressAnnotations" -}}
# A buffered stream would hold back events, and with them the commits.
nginx.ingress.kubernetes.io/proxy-buffering: "off"
nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
# Above the longest stream_timeout, 4,200 seconds.
nginx.ingress.kubernetes.io/proxy-read-timeout: "4500"
nginx.ingress.kubernetes.io/proxy-send-timeout: "4500"
nginx.ingress.kubernetes.io/proxy-body-size: {{ int64 .Values.maxBatchBytes | quote }}
nginx.ingress.kubernetes.io/backend-protocol: {{ empty .Values.tls.secret | ternary "HTTP" "HTTPS" }}
{{- end }}

{{- if .Values.ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "rioni.metadata" . | nindent 2 }}
  annotations:
    {{- mergeOverwrite (include "rioni.ingressAnnotations" . | fromYaml) .Values.ingress.annotations | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tls.secret }}
  tls:
    - hosts: [{{ quote $.Values.ingress.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "rioni.name" . }}
                port:
                  number: {{ .Values.service.port }}
{{- end }}
