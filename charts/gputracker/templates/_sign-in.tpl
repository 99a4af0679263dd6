{{- /* The values of signIn as JSON, checked, and with the defaults that `helm upgrade --reuse-values` does not bring. */ -}}
{{- define "gputracker.signIn" -}}
{{- $proxy := dict "resources" (dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "memory" "256Mi")) -}}
{{- $defaults := dict "scopes" (list "openid" "email" "profile") "usernameClaim" "email" "groupsClaim" "groups" "proxy" $proxy -}}
{{- $values := include "gputracker.overlaid" (list $defaults (.Values.signIn | default dict)) | fromJson -}}
{{- if $values.enabled -}}
{{- $meanings := dict "host" "the name that people open, such as gpus.example.com" "issuerUrl" "your OpenID Connect provider's issuer, such as https://login.example.com" "clientId" "the id under which the provider knows gputracker" "secret" "the name of a Secret with the keys client-secret and cookie-secret" -}}
{{- range $key, $meaning := $meanings -}}
{{- if not (get $values $key) }}{{ fail (printf "signIn.enabled needs signIn.%s: %s. See docs/install.md" $key $meaning) }}{{ end -}}
{{- end -}}
{{- if not (regexMatch "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$" $values.host) -}}
{{- fail (printf "signIn.host is %q, and must be a name in lower case such as gpus.example.com, without https://, a port or a path" $values.host) -}}
{{- end -}}
{{- if not (regexMatch "^https://[a-zA-Z0-9][-.a-zA-Z0-9]*(:[0-9]{1,5})?(/\\S*)?$" $values.issuerUrl) -}}
{{- fail (printf "signIn.issuerUrl is %q, and must be like https://login.example.com" $values.issuerUrl) -}}
{{- end -}}
{{- if not (has "openid" $values.scopes) }}{{ fail "signIn.scopes must include openid, or the provider issues no ID token" }}{{ end -}}
{{- if not (include "gputracker.readApi" . | fromJson).enabled -}}
{{- fail "signIn.enabled needs readApi.enabled, because the sign-in proxy passes its requests to that port" -}}
{{- end -}}
{{- end -}}
{{ toJson $values }}
{{- end }}

{{- /* Takes a list of arguments, and returns them as items. The kubelet would expand $(NAME) in them. */ -}}
{{- define "gputracker.arguments" -}}
{{- range . }}
- {{ replace "$" "$$" . | quote }}
{{- end }}
{{- end }}

{{- /* Takes the values of signIn, and returns the operator's arguments for them. */ -}}
{{- define "gputracker.oidcArguments" -}}
{{- if .enabled -}}
{{- $flags := dict "issuer-url" .issuerUrl "client-id" .clientId "ca-file" (and .caSecret "/etc/gputracker/oidc-ca/ca.crt") -}}
{{- $claims := dict "username-claim" .usernameClaim "username-prefix" .usernamePrefix "groups-claim" .groupsClaim "groups-prefix" .groupsPrefix -}}
{{- range $flag, $value := merge $flags $claims -}}
{{- if $value }}{{ include "gputracker.arguments" (list (printf "--oidc-%s=%s" $flag $value)) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end }}
