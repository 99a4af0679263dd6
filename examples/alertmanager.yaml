# Sends the alerts about a job to the job's owner. Replace example.com, and the names of the teams.
#
# kube-prometheus mutes alerts of severity `info`, such as GPUHeldButIdle. If your configuration has its inhibit rule
# for `InfoInhibitor`, add 'alertname !~ "GPU.*"' to that rule's target_matchers.
global:
  smtp_smarthost: smtp.example.com:587
  smtp_from: gputracker@example.com

route:
  receiver: admins
  group_by: [alertname]
  routes:
    - matchers: ['alertname =~ "GPUHeldButIdle|GPUIdleJobWillBeStopped|GPUJobPossiblyStalled"']
      # One message for each job, repeated once a day.
      group_by: [alertname, namespace, workload, person]
      repeat_interval: 24h
      routes:
        # Anyone can put any name on a pod. These patterns keep mail within your domain, and to one valid address.
        - matchers: ['person =~ "[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*@example[.]com"']
          receiver: person-by-address
        - matchers: ['person =~ "[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*"']
          receiver: person-by-name
        # A job without a usable name goes to its team, and otherwise to the admins.
        - matchers: ['namespace = "research"']
          receiver: research-team

receivers:
  - name: admins
    email_configs: [{to: gpu-admins@example.com}]
  - name: person-by-address
    email_configs: [{to: "{{ .GroupLabels.person }}"}]
  - name: person-by-name
    email_configs: [{to: "{{ .GroupLabels.person }}@example.com"}]
  - name: research-team
    webhook_configs: [{url: "https://chat.example.com/hooks/research"}]
