ARG BASE=python:3.12-slim
# Its /bin/busybox must be static: it is run inside other people's images, whatever their C library.
ARG BUSYBOX=busybox:1.37-musl

FROM ${BUSYBOX} AS busybox

FROM ${BASE} AS dependencies
COPY requirements/operator.txt /tmp/requirements.txt
# pip compiles the bytecode here, since a read-only root cannot cache it later.
RUN python -m venv /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r /tmp/requirements.txt \
 && /opt/venv/bin/pip uninstall --yes pip setuptools \
 && rm /tmp/requirements.txt

FROM dependencies
COPY --from=busybox /bin/busybox /opt/learnpolicy/busybox
COPY lib/learnpolicy /opt/learnpolicy/learnpolicy
COPY operator/learnpolicy_operator /opt/learnpolicy/learnpolicy_operator
# One copy of the library serves the operator and, copied by the init container, the agents.
# Checked hashes keep its bytecode valid in that copy, which has other file times.
RUN echo /opt/learnpolicy > "$(echo /opt/venv/lib/python*/site-packages)/learnpolicy.pth" \
 && printf '#!/opt/venv/bin/python\nimport sys\nfrom learnpolicy_operator.cli.main import main\nsys.exit(main())\n' \
      > /opt/venv/bin/learnpolicy \
 && /opt/venv/bin/python -m compileall -q --invalidation-mode checked-hash /opt/learnpolicy \
 && chmod 755 /opt/venv/bin/learnpolicy \
 && chmod -R a+rX /opt/learnpolicy
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
USER 65532:65532
CMD ["learnpolicy", "--help"]
