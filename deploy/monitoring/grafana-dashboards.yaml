apiVersion: 1
providers:
  - name: whowhere
    type: file
    options: {path: /etc/whowhere}
