ARG BASE=python:3.12-slim
FROM ${BASE}
COPY requirements.txt /tmp/requirements.txt
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir -r /tmp/requirements.txt
COPY support_agent /opt/agent/support_agent
RUN chmod -R a+rX /opt/agent
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin PYTHONPATH=/opt/agent PYTHONUNBUFFERED=1
USER 1000:1000
EXPOSE 8080
CMD ["python", "-m", "support_agent"]
