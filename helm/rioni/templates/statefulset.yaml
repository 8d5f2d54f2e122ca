{{- if ne .Values.storage "kafka" }}
{{- include "rioni.checks" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "rioni.metadata" . | nindent 2 }}
spec:
  replicas: {{ kindIs "invalid" .Values.replicas | ternary 1 .Values.replicas }}
  serviceName: {{ include "rioni.name" . }}-pods
  selector:
    matchLabels:
      {{- include "rioni.selector" . | nindent 6 }}
  template:
    {{- include "rioni.pod" . | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.embedded.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.embedded.size }}
{{- end }}
