apiVersion: 1
providers:
  - name: Warren
    options:
      path: /etc/grafana/dashboards
