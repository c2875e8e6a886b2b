apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  tag: {{ required "a tag is required" .Values.tag | quote }}
  text: {{ .Values.text | quote }}
