{{- /* values.schema.json checks names and types. These need a sentence. */ -}}
{{- $problems := list }}
{{- if not .Values.image.repository }}
{{- $problems = append $problems "set image.repository to where you pushed the image that scripts/build-image makes" }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- $problems = append $problems "set existingSecret to a Secret with the keys database, cluster-token and master.key" }}
{{- end }}
{{- if not (regexMatch "^s3://[^/?]" .Values.objectStore) }}
{{- $problems = append $problems "set objectStore to s3://BUCKET/PREFIX: every node must reach the same store" }}
{{- end }}
{{- if ne (empty .Values.aws.controlRoleArn) (empty .Values.aws.nodeRoleArn) }}
{{- $problems = append $problems "set both aws.controlRoleArn and aws.nodeRoleArn, or neither" }}
{{- end }}
{{- if and .Values.aws.controlRoleArn (not .Values.aws.region) }}
{{- $problems = append $problems "set aws.region, in which the roles are assumed" }}
{{- end }}
{{- if and .Values.tlsSecret (not .Values.domain) }}
{{- $problems = append $problems "set domain to the one that tlsSecret is for" }}
{{- end }}
{{- $limits := dig "resources" "limits" dict .Values.node }}
{{- if not (or .Values.node.privileged (keys $limits | join " " | contains "/")) }}
{{- $problems = append $problems "with node.privileged false, node.resources.limits must name a device plugin's /dev/kvm and /dev/net/tun" }}
{{- end }}
{{- if $problems }}
{{- fail (print "\n- " (join "\n- " $problems)) }}
{{- end }}
