"""Translates a SAM template, as CloudFormation would, and deploys it to moto.

Usage: deploy.py TEMPLATE, with AWS_ENDPOINT_URL set. Prints the stack's status,
its outputs and the number of functions, as JSON.
"""

import io
import json
import os
import sys
import zipfile

import boto3
from samtranslator.translator.managed_policy_translator import ManagedPolicyLoader
from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse

session = boto3.Session()


def client(service):
    # Naming the endpoint keeps this script away from a real account.
    return session.client(service, endpoint_url=os.environ["AWS_ENDPOINT_URL"])


with open(sys.argv[1], encoding="utf-8") as file:
    template = yaml_parse(file.read())

# moto stores the code but does not run it.
code = io.BytesIO()
with zipfile.ZipFile(code, "w") as archive:
    archive.writestr("bootstrap", "")
client("s3").create_bucket(Bucket="code")
client("s3").put_object(Bucket="code", Key="bootstrap.zip", Body=code.getvalue())
for resource in template["Resources"].values():
    if resource["Type"] == "AWS::Serverless::Function":
        resource["Properties"]["CodeUri"] = "s3://code/bootstrap.zip"

parameters = {"ProviderUrl": "https://provider.example"}
cloudformation = client("cloudformation")
cloudformation.create_stack(
    StackName="examples",
    TemplateBody=json.dumps(transform(template, parameters, ManagedPolicyLoader(client("iam")))),
    Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
    Capabilities=["CAPABILITY_IAM"],
)
stack = cloudformation.describe_stacks(StackName="examples")["Stacks"][0]
print(json.dumps({
    "Status": stack["StackStatus"],
    "Outputs": {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]},
    "Functions": len(client("lambda").list_functions()["Functions"]),
}))
