{% if id != name %}
id: {{ id | quoted }}
{% endif %}
{% if workspace != "." %}
workspace: {{ workspace | quoted }}
{% endif %}
{% if repository %}
isolate: worktree
base: {{ base | quoted }}
{% endif %}
