{{- /* A budget for the embedded store's one pod would either allow everything or block every drain. */}}
{{- if and (eq .Values.storage "kafka") .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rioni.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "rioni.selector" . | nindent 6 }}
{{- end }}
